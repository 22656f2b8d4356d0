"""Model graphs, as events for the Graphs dashboard."""

import os
import sys
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, TaggedRunMetadata
from tensorboard.compat.proto.graph_pb2 import GraphDef

from tbwriter._errors import BadTypeError, require
from tbwriter._format.safety import check_ready_made


def graph(model: Any, inputs: Any, verbose: bool, strict: bool) -> list[Event]:
    check_ready_made(model, "the graph")
    if isinstance(model, bytes | bytearray):
        return [Event(graph_def=bytes(model))]
    if type(model).__name__ == "GraphDef":  # TensorFlow has a class of its own
        return [Event(graph_def=model.SerializeToString())]
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise BadTypeError(
            f"add_graph takes a torch module, a GraphDef or its bytes, not {type(model).__name__}"
        )
    from torch.utils.tensorboard._pytorch_graph import graph as trace

    graph_def, statistics = trace(model, inputs, verbose, strict)
    profile = TaggedRunMetadata(tag="step1", run_metadata=statistics.SerializeToString())
    return [Event(graph_def=graph_def.SerializeToString()), Event(tagged_run_metadata=profile)]


def onnx_graph(path: Any) -> Event:
    onnx = require("onnx", "onnx")
    source = onnx.load(os.fspath(path), load_external_data=False).graph
    graph_def = GraphDef()
    graph_def.versions.producer = 22
    # In ONNX the values have names, and in a GraphDef the nodes: each is named after its first
    # output, and its other outputs are `name:1`, `name:2` and so on.
    outputs = {
        output: f"{node.output[0]}:{index}"
        for node in source.node
        for index, output in enumerate(node.output[1:], 1)
    }
    for name in dict.fromkeys(value.name for value in [*source.input, *source.initializer]):
        graph_def.node.add(name=name, op="Variable")
    for node in source.node:
        inputs = [outputs.get(name, name) for name in node.input if name]
        added = graph_def.node.add(name=node.output[0], op=node.op_type, input=inputs)
        for attribute in node.attribute:
            text = str(onnx.helper.get_attribute_value(attribute))
            added.attr[attribute.name].s = text[:200].encode()  # it may be a whole tensor
    return Event(graph_def=graph_def.SerializeToString())

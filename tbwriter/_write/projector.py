"""Store an embedding: files beside the events, and an entry in the Projector's configuration."""

from tensorboard.plugins.projector.projector_config_pb2 import EmbeddingInfo

from tbwriter._format.kinds.embedding import CONFIG_FILE, config_with
from tbwriter._signals import reraise_interrupt
from tbwriter._storage import store_of
from tbwriter._write.run_writer import RunWriter


def store_embedding(run: RunWriter, entry: EmbeddingInfo, files: dict[str, bytes]) -> bool:
    """Returns whether it replaces one of the same name. Errors follow `on_error`."""
    if run.options.discards:
        return False
    directory = run.options.directory
    store = store_of(directory)
    config_file = store.join(directory, CONFIG_FILE)
    try:
        config_with(store.read_whole(config_file), entry)  # a broken one is refused first
        for name, content in files.items():
            store.write_whole(store.join(directory, name), content)
        with run.buffer.locked():
            config, replaced = config_with(store.read_whole(config_file), entry)
            store.write_whole(config_file, config)
    except OSError as error:
        reraise_interrupt(error)
        run.buffer.errors.lost_file(error)
        return False
    return replaced

"""One small builder for each kind of summary: checked values in, protobuf messages out."""

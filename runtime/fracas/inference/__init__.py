"""From frames to scores: model files, inputs, back ends and per-camera state."""

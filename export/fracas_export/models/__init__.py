"""Networks of the second stage: the verifier, and the video encoder that it learns from."""

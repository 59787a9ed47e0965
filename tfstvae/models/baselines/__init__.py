"""Neural baselines: each predicts one step from lagged values, and reads its own samples to go further."""

import tfstvae.backend  # noqa: F401  (quiets TensorFlow before Keras loads it)

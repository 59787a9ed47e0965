"""Classical forecasters. None of them loads TensorFlow."""

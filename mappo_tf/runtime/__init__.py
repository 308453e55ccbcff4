"""The one loop and what it drives. TensorFlow is loaded only once the settings have been accepted."""

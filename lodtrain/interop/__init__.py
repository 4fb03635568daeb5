"""Models from other tools, and to them: `weights` (Fluid, PyTorch) and `onnx`."""

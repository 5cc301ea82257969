"""The default encoder: IBM Granite, quantised, on ONNX Runtime."""

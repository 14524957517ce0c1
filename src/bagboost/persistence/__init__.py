"""Model files, the import of other libraries' models, and ONNX export.

save:  estimator -> tables -> Encoder -> container
load:  container -> Decoder -> format_1 (older files only) -> ObjectBuilder and tables -> load check
"""

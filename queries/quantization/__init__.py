"""List a model's quantizers from stored rows, without torch. `etdb.quantization` measures them."""

"""The buffers that a method keeps from one call to the next, such as an LLM's KV cache."""

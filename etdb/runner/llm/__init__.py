"""Run an LLM as its runner does: prefill a prompt, and then decode one token a call."""

"""What exporters call a decoder's tensors, and what we call its phases. The shim's `decoders.c` has the same names."""

FIRST_TOKEN, NEXT_TOKEN = "first_token", "next_token"
PHASES = (FIRST_TOKEN, NEXT_TOKEN)
"""The call that reads a prompt, and each later call. These are also the keys of their figures."""
PHASE_NUMBERS = {FIRST_TOKEN: 1, NEXT_TOKEN: 2}
"""In the record of a program's call. Any other call has 0."""
PAST, PRESENT = "past", "present"
"""How the names of the cache's inputs and outputs begin."""
TOKENS = ("input_ids", "inputs_embeds")
"""How the name of the input with the new tokens ends."""
HAS_CACHE = "use_cache_branch"
"""The input that tells a merged model whether its cache holds anything."""
MASK, LOGITS = "attention_mask", "logits"
CACHE, STATE = "cache", "state"
"""What we call all the tensors that are fed back: to a decoder, and to any other model."""
OF_THE_PROMPT = "[prompt]"
"""Ends the recorded name of the logits from which no token is chosen."""

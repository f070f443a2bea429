"""What exporters call a decoder's tensors, and what we call its phases. The shim's `decoders.c` has the same names."""

FIRST_TOKEN, NEXT_TOKEN = "first_token", "next_token"
PHASES = (FIRST_TOKEN, NEXT_TOKEN)
"""The call that reads a prompt, and each later call. These are also the keys of their figures."""
AT_NEW_LENGTHS = "at_new_lengths"
"""The key of the figure for the first item's steps, whose cache has lengths that the session has not met."""
PHASE_NUMBERS = {FIRST_TOKEN: 1, NEXT_TOKEN: 2}
"""In the record of a program's call. Any other call has 0."""
PAST, PRESENT = "past", "present"
"""How the names of the cache's inputs and outputs begin."""
OF_THE_ENCODER = ("encoder", "cross")
"""Parts of the names of those that steps do not change."""
TOKENS = ("input_ids", "inputs_embeds")
"""How the name of the input with the new tokens ends."""
HAS_CACHE = "use_cache_branch"
"""The input that tells a merged model whether its cache holds anything."""
MASK, LOGITS = "attention_mask", "logits"
CACHE, STATE = "cache", "state"
"""What we call all the tensors that are fed back: to a decoder, and to any other model."""
OF_THE_PROMPT = "[prompt]"
"""Ends the recorded name of the logits from which no token is chosen."""

CACHED_TOKENS, LAST_POSITION, ALL_TOKENS = range(3)
"""What an input of a decoder may count."""


def counted(what: int, cached: int, new: int) -> int:
    """The value of such an input, in a call with so many tokens."""
    return {CACHED_TOKENS: cached, LAST_POSITION: cached + new - 1, ALL_TOKENS: cached + new}[what]


def is_of_the_cache(name: str, start: str = PAST) -> bool:
    """`past_sequence_length` only counts it."""
    return name.startswith(start) and "len" not in name


def is_of_the_encoder(name: str) -> bool:
    return any(part in name for part in OF_THE_ENCODER)

"""Says why two trials differ, from profiles and experiments."""

"""Which pretrained encoder embeds a project's items, and the trial that decides it."""

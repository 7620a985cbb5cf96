"""The signals of a recurrent model, from its hidden states to its chain and detector."""

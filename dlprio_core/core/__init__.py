"""What every other package shares: settings, errors, labels, answers and the plug-in registry."""

"""The ranked queues: which a project has, and where each stands."""

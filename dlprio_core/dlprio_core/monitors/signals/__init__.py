"""The signals of box monitors and metamorphic relations."""

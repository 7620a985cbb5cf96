"""Everyday descriptions of pictures, from which a group of images can be put into words."""

_LINES = """
a person, a face, a crowd, a child, hands, an animal, a bird, a cat, a dog, a horse, a fish
an insect, farm animals, wild animals, a flower, a tree, leaves, fruit, vegetables, a meal
a car, a truck, a bus, a train, a bicycle, a motorcycle, a plane, a boat, a street, a building
a kitchen, a bathroom, a bedroom, an office, a shop, furniture, a tool, electronics, a toy
clothes, shoes, a bag, sports, a field, a forest, mountains, a beach, water, the sky, snow
rain, fog, night, a sunset, bright sunlight, shadows, indoors, outdoors, a close-up, seen from afar
seen from above, seen from behind, upside down, partly hidden, clutter, a plain background
a drawing, a painting, a cartoon, a logo, a sign, printed text, handwriting, a screenshot, a chart
a map, an X-ray, a microscope image, a satellite image, a pattern, stripes, noise, black and white
mostly red, mostly yellow, mostly green, mostly blue, mostly white, mostly black
"""
PHRASES = [phrase for line in _LINES.strip().splitlines() for phrase in line.split(", ")]

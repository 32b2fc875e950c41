"""Images and stacks: named axes, masks, regions, samples and tiles."""

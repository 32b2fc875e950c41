"""From a command's arguments to its files: many images, each as one job.

`plan` finds the `inputs` and names the `outputs`. It makes the `jobs`, which `execution` runs and `scoring` measures.
"""

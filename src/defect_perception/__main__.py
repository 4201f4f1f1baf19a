"""For `python -m defect_perception`, which is how torchrun starts it."""

from defect_perception.cli.main import main

main()

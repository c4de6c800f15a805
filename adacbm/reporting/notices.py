"""What every reader of a model or of its explanations is told."""

NOT_A_DEVICE = (
    "For research only. This is not a medical device, and must not be used to diagnose or treat anyone."
)
ABOUT_CONCEPTS = (
    "A concept's score is learned from the class labels alone. It does not show that the finding is present."
)
ABOUT_SHARES = (
    "A share is a contribution less the part that both classes have in common. "
    "A concept that scores low speaks against its own class."
)

from outlive.attempt.borrowed import give_back

__all__ = ["give_back"]

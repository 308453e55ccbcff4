"""The value learners: IQL, VDN, QMIX and weighted QMIX."""

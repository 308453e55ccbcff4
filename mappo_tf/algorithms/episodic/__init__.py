"""What the learners from whole episodes share: the value learners, the actor-critics and the policy gradients."""

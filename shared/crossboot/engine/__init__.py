"""Plan, apply and remove a graph of steps, independently of the stacks that produced it."""

"""Steps that manage AWS resources, and the credentials that pods get from them."""

"""Install Crossplane and its providers in a cluster, and reconcile them continuously."""

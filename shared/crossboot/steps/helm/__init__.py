"""Install, upgrade and uninstall Helm releases."""

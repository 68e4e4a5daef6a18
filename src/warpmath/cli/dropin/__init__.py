"""`warpmath-ecm`: GMP-ECM's options, output lines and exit statuses, over ecm/dropin/."""

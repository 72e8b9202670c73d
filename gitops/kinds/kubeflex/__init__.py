"""KubeFlex: control planes, and the hooks that furnish them."""

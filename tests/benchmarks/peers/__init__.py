"""The tools that Cheetah is compared with, each confined to loopback."""

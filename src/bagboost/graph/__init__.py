"""Community detection in graphs by extremal ensemble learning."""

from bagboost.graph.reneel import Communities, find_communities, modularity

__all__ = ["Communities", "find_communities", "modularity"]

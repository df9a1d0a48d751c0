import metricspace as ms
from metricspace.testing import Conformance


class TestFull(Conformance):
    algorithm = "full"


class TestVPTree(Conformance):
    algorithm = "vptree"


class TestKDTree(Conformance):
    algorithm = "kdtree"
    size = 600


class TestKDTreeWithLargeLeaves(Conformance):
    algorithm = ms.get_algorithm("kdtree", leaf_size=90)


class TestAuto(Conformance):
    algorithm = "auto"
    size = 100

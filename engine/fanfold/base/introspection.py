"""Reading users' functions, whose annotations may name what only a type checker imports."""

import inspect
import sys
from functools import partial

if sys.version_info >= (3, 14):
    import annotationlib

    # By default these would evaluate every annotation.
    signature_of = partial(inspect.signature, annotation_format=annotationlib.Format.FORWARDREF)
    annotations_of = partial(annotationlib.get_annotations, format=annotationlib.Format.FORWARDREF)
else:
    signature_of = partial(inspect.signature)
    annotations_of = partial(inspect.get_annotations)

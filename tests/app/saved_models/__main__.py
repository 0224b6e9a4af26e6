from pcgraph.model.container import FORMAT_VERSION
from tests.app.samples import BIDIRECTIONAL, WORDS, trained
from tests.app.saved_models import path_of

text = BIDIRECTIONAL + "recurrent hidden (density=0.3)"
trained(lambda labels: WORDS[labels], text=text).save(path_of(FORMAT_VERSION))

from pcgraph.experiment.options import mode_keywords as mode_keywords
from pcgraph.modes import choose_modes as choose_modes

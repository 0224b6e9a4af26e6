from pcgraph.experiment.folder import Folder as Folder

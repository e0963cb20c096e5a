# Trains and evaluates the shipped samplers. DATA is the directory of public data sets.
#   make -C models/samplers all DATA=...        retrains them, overwriting the shipped weights
#   make -C models/samplers calibrate DATA=...  fit only their settings for large lesions, in place
#   make -C models/samplers evaluate DATA=...   evaluates them on SPLIT, and writes the reports to OUT

DATA ?= $(RELIOMICS_DATA)
RELIOMICS ?= $(abspath ../../.venv/bin/reliomics)
PYTHON ?= $(abspath ../../.venv/bin/python)
SPLIT ?= validation
OUT ?= ../../out/samplers

TRAIN = $(RELIOMICS) sampler train $(DATA)/lidc --trained-on "lung nodules on CT (LIDC-IDRI)" --replace
CALIBRATE = cd ../.. && $(PYTHON) -m benchmarks.sampler_calibration $(abspath $(DATA)) --sampler $(CURDIR)/$(@:calibrate-%=%)
EVALUATE = $(RELIOMICS) sampler evaluate --split $(SPLIT)

.PHONY: all learned phiseg geometric calibrate calibrate-geometric calibrate-learned \
	evaluate evaluate-preprocessed evaluate-phiseg

all: learned phiseg geometric

learned:
	$(TRAIN) -o $@ --kind learned --steps 10000 --threads 1 --bfloat16
	$(MAKE) calibrate-$@

phiseg:
	$(TRAIN) -o $@ --kind phiseg --steps 8000 --threads 1 --bfloat16

geometric:
	$(TRAIN) -o $@ --kind geometric --steps 60
	$(MAKE) calibrate-$@

calibrate: calibrate-geometric calibrate-learned

calibrate-geometric:
	$(CALIBRATE) --fit --every 5 --outlines 12

calibrate-learned:
	$(CALIBRATE) --fit --every 5 --outlines 24

evaluate: $(addprefix evaluate-,learned phiseg geometric erode-dilate preprocessed)

evaluate-preprocessed:
	$(EVALUATE) $(DATA)/lidc/nodules_hu.npz --profile lung-ct-paper --preprocess -o $(OUT)/$(SPLIT)/learned-preprocessed

evaluate-phiseg:
	$(EVALUATE) $(DATA)/lidc --sampler phiseg --no-volumes -o $(OUT)/$(SPLIT)/phiseg

evaluate-%:
	$(EVALUATE) $(DATA)/lidc --sampler $* -o $(OUT)/$(SPLIT)/$*

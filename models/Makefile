# Builds the shipped profiles with the reliomics command: make -C models DATA=/path/to/public/data
# Studies and full reports are written to $(WORK). A second run recomputes only the lesions whose inputs changed.

RELIOMICS ?= reliomics
WORK ?= ../build/models
OUTLINES_3D ?= 30

COHORT = $(DATA)/nsclc/cohort.csv
PUBLISHED = $(DATA)/published/reliability.csv
PAPER = Müller-Franzes et al. 2022 (Diagnostics 12, 247)
LICENCE = For non-commercial use only. Fitted on TCIA NSCLC-Radiomics (Lung1; Aerts et al., CC BY-NC 3.0) and tested on \
	NSCLC-Radiogenomics (Bakr et al., CC BY 3.0), both as cropped for Owkin's ENS data challenge, whose own terms were \
	not found.
LUNG1 = --where site=Lung1 --cohort-name Lung1 --endpoint "overall survival" --ranking-only --licence "$(LICENCE)" --cohort-description \
	"Non-small cell lung cancer treated with radiotherapy at one Dutch centre (TCIA NSCLC-Radiomics); overall survival."
# Five masks of the cohort are empty. Exit status 3 means that those lesions failed and the others were written.
ALLOW_FAILED = || [ $$? = 3 ]

WHITELISTED = lung-nodule-ct liver-ct kidney-ct brain-mr
GENERIC = generic-ct generic-mr generic-pet
SIGNATURES = lung-ct-paper lung-ct
STUDIES = study-2d study-2d-geometric study-3d study-3d-geometric
.PHONY: all $(WHITELISTED) $(GENERIC) $(SIGNATURES) $(SIGNATURES:%=train-%) $(STUDIES) data lung1-table
.NOTPARALLEL:

all: $(GENERIC) $(WHITELISTED) $(SIGNATURES)

data:
	@test -f "$(COHORT)" -a -f "$(PUBLISHED)" || { echo "Set DATA to the directory of public data sets."; exit 2; }

# $(call install_profile,NAME) replaces the shipped profile NAME with the built one.
install_profile = rm -rf profiles/$(1) && mkdir -p profiles/$(1) && cp "$(WORK)"/profiles/$(1)/* profiles/$(1)/

$(GENERIC):
	$(RELIOMICS) profile recipes/$@.yaml -o "$(WORK)/profiles/$@"
	$(call install_profile,$@)

lung-nodule-ct: COLUMN = LIDC
liver-ct: COLUMN = LiTS
kidney-ct: COLUMN = KiTS
brain-mr: COLUMN = BraTS
$(WHITELISTED): data
	$(RELIOMICS) profile recipes/$@.yaml -o "$(WORK)/profiles/$@" --icc "$(PUBLISHED)" --column $(COLUMN) \
		--source "the $(COLUMN) data set of $(PAPER), with that paper's sampler"
	$(call install_profile,$@)

# The 3D studies are used only for training, so they contain only Lung1.
lung1-table: data
	mkdir -p "$(WORK)"
	awk -F, -v OFS=, -v directory="$(abspath $(DATA))/nsclc/" \
		'NR == 1; $$4 == "Lung1" { $$2 = directory $$2; $$3 = directory $$3; print }' "$(COHORT)" > "$(WORK)/lung1.csv"

study-3d study-3d-geometric: lung1-table
study-2d study-2d-geometric: SETTINGS = "$(COHORT)" --profile recipes/lung-ct-paper.yaml
study-3d study-3d-geometric: SETTINGS = "$(WORK)/lung1.csv" --profile recipes/lung-ct-3d.yaml --outlines $(OUTLINES_3D)
study-2d-geometric study-3d-geometric: SAMPLER = --sampler geometric
$(STUDIES): data
	$(RELIOMICS) extract -o "$(WORK)/$(@:study-%=%)" $(SETTINGS) $(SAMPLER) $(ALLOW_FAILED)

train-lung-ct-paper: study-2d
	$(RELIOMICS) train "$(WORK)/2d" -o "$(WORK)/trained/lung-ct-paper" $(LUNG1) --recipe recipes/signatures/paper.yaml \
		--icc "$(PUBLISHED)" --icc-source "the median over the five data sets of $(PAPER)"

# The candidate recipes, in order of increasing complexity. They were specified before any was fitted.
train-lung-ct: $(STUDIES)
	$(RELIOMICS) train "$(WORK)/2d" "$(WORK)/3d" -o "$(WORK)/trained/lung-ct" $(LUNG1) --description "Lung tumours on CT" \
		--also-reliable-in "$(WORK)/2d-geometric" --also-reliable-in "$(WORK)/3d-geometric" --recipe volume \
		$(foreach name,shape-and-density mrmr ridge,--recipe recipes/signatures/$(name).yaml)

# A study of the same settings may replace the table, which avoids a second feature extraction.
VALIDATION_COHORT ?= "$(COHORT)"
$(SIGNATURES): %: train-%
	$(RELIOMICS) validate "$(WORK)/trained/$@" $(VALIDATION_COHORT) -o "$(WORK)/validated/$@" --where site=Radiogenomics \
		--cohort-name Radiogenomics --record "$(WORK)/profiles/$@" $(ALLOW_FAILED)
	$(call install_profile,$@)

from monitor.outputs.records import SCORE_FIGURES as SCORE_FIGURES  # FORWARD
from monitor.outputs.records import calibration_rows as calibration_rows  # FORWARD
from monitor.outputs.records import calibrations_record as calibrations_record  # FORWARD
from monitor.outputs.records import gap_rows as gap_rows  # FORWARD
from monitor.outputs.records import segment_advice_record as segment_advice_record  # FORWARD

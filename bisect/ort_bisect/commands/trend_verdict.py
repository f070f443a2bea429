from ort_bisect.verdict.of_trend import Trend as Trend

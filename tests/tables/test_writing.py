import pandas as pd

from reliomics.tables.writing import write_csv


def test_appended_cells_stay_under_their_own_header(tmp_path):
    path = tmp_path / "report.csv"
    write_csv(pd.DataFrame({"id": ["007"], "score": [-0.5], "roi": ["NA"]}), path)
    write_csv(pd.DataFrame({"id": ["008"], "endpoint": ["=death"], "score": [2]}), path, append=True)
    write_csv(pd.DataFrame({"score": [3], "id": ["009"]}), path, append=True)
    assert path.read_text().splitlines() == ["id,score,roi,endpoint", "007,-0.5,NA,", "008,2,,'=death", "009,3,,"]

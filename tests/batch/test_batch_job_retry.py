import imageio.v3 as iio
import numpy as np

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.batch.jobs.denoise import DenoiseJob
from pksvd_cli.batch.jobs.job import Reader
from pksvd_cli.batch.jobs.settings import DenoiseSettings
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.threads import no_progress


def test_a_job_that_runs_twice_accepts_its_own_output_but_no_other_file(tmp_path):
    source = tmp_path / "a.png"
    output = tmp_path / "b.png"
    iio.imwrite(source, np.eye(9, dtype=np.uint8))
    job = DenoiseJob(Source(source), 81, DenoiseSettings(DenoiseOptions(), Reader(), Amount(0)), output, ".png")
    assert [job.run(1, no_progress).exit_code for _ in range(2)] == [0, 0]
    output.write_text("made meanwhile")
    assert "exists" in job.run(1, no_progress).record.error
    assert output.read_text() == "made meanwhile"

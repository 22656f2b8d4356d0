"""torch's restart markers list no files, so wall times decide what they abandon."""

from torch.utils.tensorboard import SummaryWriter

from tbwriter import read_tb


def test_a_trainer_and_an_evaluator_resume_twice_from_one_checkpoint(tmp_path):
    for steps, purge_step in (range(150), None), (range(100, 300), 100), (range(100, 200), 100):
        with SummaryWriter(str(tmp_path), purge_step=purge_step) as trainer:
            trainer.add_scalar("train", 0, steps[0])
            with SummaryWriter(str(tmp_path), purge_step=purge_step) as evaluator:
                evaluator.add_scalar("eval", 0, steps[0])
                for step in steps[1:]:
                    trainer.add_scalar("train", 0, step)
                    evaluator.add_scalar("eval", 0, step)
        read = {tag: series.step.tolist() for tag, series in read_tb(tmp_path).items()}
        assert read == {key: list(range(steps.stop)) for key in ("eval", "train")}

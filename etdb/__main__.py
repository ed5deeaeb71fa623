"""Where the `etdb` command and `python -m etdb` start."""


def start() -> None:
    try:
        from etdb.cli import main
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    main(prog_name="etdb")


if __name__ == "__main__":
    start()

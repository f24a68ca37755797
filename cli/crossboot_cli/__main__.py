"""The entry point of the `crossboot` process."""

import gc


def start() -> None:
    # Imports create many long-lived objects, so garbage collection during startup is wasted.
    gc.set_threshold(200_000)
    from crossboot_cli.main import main

    try:
        main()
    finally:
        # Exclude those objects from the collection at interpreter shutdown too.
        gc.freeze()


if __name__ == "__main__":
    start()

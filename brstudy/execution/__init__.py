"""Where does a run execute? Jobs, the code behind them, and the workers that take them."""

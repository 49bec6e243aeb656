"""Did a change make a character worse? Two recordings, paired turn by turn.

`samples` keeps what is needed of each turn, `pairing` finds the pairs, `pairs` gives each its
verdict, and `causes` names what differed in it. `figures` compares many pairs at once, and
`chance` says what luck could explain. `resampling` asks a rerun for the evidence that is lacking.
"""

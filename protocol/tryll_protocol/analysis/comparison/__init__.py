"""Did a change make a character worse? Two recordings, paired turn by turn.

`pairing` finds the pairs, `pairs` gives each its verdict, `causes` names what differed in it, and
`figures` compares latency, tokens and rates over many pairs with the `intervals`.
"""

"""What follow-ups, thanks and new subjects look like. All of it is model-written.

A message's vector is compared with those of the samples, which works in any language. The words are all that a
keyword-only service has.
"""

FOLLOW_UPS = (
    "Yes, go ahead with it.",
    "Fine by me.",
    "Carry on with the remaining ones.",
    "I choose the last option.",
    "Do likewise for another one.",
    "Once more, this time for the next one.",
    "And how about that case?",
    "Shorten it a little.",
    "Change it so that it is clearer.",
    "Tell me more about that.",
    "It does not work.",
    "The problem is still there.",
    "No, that is wrong, retry.",
    "How come?",
    "Will that cause any trouble?",
    "What do I do after this?",
    "Leave that part out.",
    "Thank you, and please do the next part too.",
    "Apply the identical treatment to the neighbouring team.",
    "Could you clarify your last remark?",
    "Illustrate that for me.",
    "Reword it in a friendlier tone.",
    "I followed your steps and the outcome differs.",
    "Keep everything else as it is.",
    "Approved.",
    "The answer is roughly forty.",
    "Gut, und nun genauso beim nächsten.",
    "可以，接着做吧",
    "Vale, hazlo también con ese.",
)
THANKS = (
    "Thank you.",
    "Thanks so much, very helpful.",
    "Wonderful, it is solved, thanks.",
    "That will be all, goodbye.",
    "I appreciate it.",
    "Excellent, nothing more today.",
    "多谢你的帮助",
    "Merci bien.",
    "Danke dir.",
)
NEW_SUBJECTS = (
    "Which river flows through Budapest?",
    "Who invented the telephone?",
    "How do bees make honey?",
    "Write a short story about a dragon.",
    "Suggest a gift for a six-year-old.",
    "I need a recipe for lentil soup.",
    "Will it be sunny in Oslo next week?",
    "How many ounces are in a pound?",
    "My car makes a noise when it brakes.",
    "Create a file called notes.txt.",
    "Set the background of the sidebar to grey.",
    "How do I loop over a dictionary in Python?",
    "Remove the unused images from the assets folder.",
    "On another topic, I have a different question.",
    "Ask me a riddle.",
    "Describe how volcanoes form.",
    "Erzähl mir etwas über Pinguine.",
    "Придумай загадку про кота.",
    "长城有多长？",
    "¿Qué ver en Sevilla en dos días?",
)
SAMPLE_GROUPS = {"like_follow_up": FOLLOW_UPS, "like_thanks": THANKS, "like_new_subject": NEW_SUBJECTS}

_CUES = {
    "thanking_word": """thanks thank thx ty cheers appreciate appreciated bye goodbye gracias danke dank merci obrigado
        obrigada grazie bedankt dziękuję dzięki teşekkürler спасибо дякую شكرا धन्यवाद 谢 ありがと 감사 고마 ขอบคุณ""",
    "answering_word": """yes yeah yep y ok okay sure no nope sí ja oui sim sì tak evet да давай
        نعم हाँ 好的 可以 はい 네""",
    "continuing_word": """ahead proceed continue again same likewise repeat still instead more rest retry undo first
        second third last previous mismo sigue continúa weiter dasselbe gleiche nochmal pareil même encore toujours
        mesmo ainda stesso ancora же ещё дальше 继续 同样 一样 还是 再 続け 同じ まだ もう 계속 똑같""",
    "linking_word": "and but also too then now next ahora jetzt maintenant agora теперь 然后 现在 次",
    "referring_word": """it that those them they these this one ones other others both there eso esto hazlo das es ça
        cela isso questo это то 这 那 它 それ その これ 그""",
}
CUE_WORDS = {name: frozenset(words.split()) for name, words in _CUES.items()}
